"""What surrounds the product: demo, bench, doctor, training, evaluation and the simulator."""
