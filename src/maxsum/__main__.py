from maxsum.cli.app import main

main()
