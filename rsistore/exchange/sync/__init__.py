"""Moving a history between stores: bundles and remotes."""
