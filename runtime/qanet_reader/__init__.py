"""What reading needs besides the network. It never imports torch, AllenNLP or spaCy."""
