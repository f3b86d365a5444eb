"""What training adds to the data: machine-made questions and loss offsets."""
