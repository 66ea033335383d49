"""Episodes, rates, intervals and findings. Pure, over rows that `store` supplies."""
