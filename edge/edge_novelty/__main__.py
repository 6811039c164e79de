from edge_novelty.cli import main

main()
