"""The accurate method: a readout for unseen rows, with corrections that make it exact."""
