"""The `answer` verifier: it finds the final answer in prose, and compares its meaning with the target's."""
