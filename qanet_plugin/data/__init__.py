"""Files -> examples -> windows -> batches; tokens; word vectors."""
