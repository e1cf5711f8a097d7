"""The learners, the estimator and its model file."""
