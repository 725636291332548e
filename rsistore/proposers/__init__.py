"""Who suggests edits. A proposer gets a view of train and its own gateway token, never the store."""
