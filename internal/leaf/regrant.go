package leaf

// This file has what an attachment must give up when its client's token is replaced by one with other grants.

// DoubtPuts ends the puts that have been sent and not answered. If they were sent again they might be refused, although they are stored.
func (a *Attachment) DoubtPuts() {
	for _, p := range a.producers {
		if sent := p.everSent(); sent > 0 {
			p.giveUp(sent, Unknown(nil, "no receipt came before the token was replaced by one that may put less to %s", a.name))
		}
	}
}

// EndReaders ends the subscribers of a stream or a state queue, and leaves its producers alone.
func (a *Attachment) EndReaders(reason error) { a.readers.fail(reason) }
