from clusterwise._cli.app import main

main()
