"""Column generation: some factors are solved by their own trellises, and the rest priced by LP."""
