"""What every solver runs in: its limits, and the incumbent labelling and bound."""
