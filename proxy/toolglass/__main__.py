from toolglass.cli.main import main

main()
