from fuzzydist.cli.main import main

main()
