package door

// Users counts the end users that are remembered.
func (b *Broker) Users() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.users)
}
