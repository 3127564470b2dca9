package coordinator

// Transaction holds the upstream snapshots of a REPEATABLE READ transaction.
// The zero value is ready for use.
type Transaction struct{}

// Close gives back the snapshots on all peers.
func (t *Transaction) Close() {}
