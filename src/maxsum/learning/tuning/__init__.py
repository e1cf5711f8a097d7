"""What a fit chooses for itself where the options leave it open."""
