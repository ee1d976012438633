package ws

// NotRead counts the connections whose readers are waiting for something other than their clients.
func (d *Door) NotRead() (count int) {
	d.crowd.mu.Lock()
	defer d.crowd.mu.Unlock()
	for _, part := range d.crowd.parts {
		for c := range part {
			if c.heartbeat.excused.Load() {
				count++
			}
		}
	}
	return count
}
