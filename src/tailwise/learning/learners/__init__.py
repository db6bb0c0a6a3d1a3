"""All that can be fitted, under the one interface of `learner`."""
