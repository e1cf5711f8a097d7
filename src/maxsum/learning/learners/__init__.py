"""The learners. To add one, write a `Learner` in a file of its own, and list it here."""

# By name, so that the command line can offer them without importing them.
LEARNERS = {
    "margin": "maxsum.learning.learners.margin:Margin",
    "perceptron": "maxsum.learning.learners.perceptron:Perceptron",
    "pseudolikelihood": "maxsum.learning.learners.pseudolikelihood:Pseudolikelihood",
    "ste": "maxsum.learning.learners.ste:SteLbfgs",
}
