package redis

// EndProducer stands for any final error that ends a token's producer and not its client.
func (d *Door) EndProducer(token string) error {
	d.mu.Lock()
	a := d.accounts[token]
	d.mu.Unlock()
	return a.producer.Load().Close()
}
