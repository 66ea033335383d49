"""Link keys, the place of an exchange in its episode, and the guard. Pure."""
