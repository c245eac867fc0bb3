from rasher.cli.main import main

main()
