package history

// App is the history of one app. It is owed every stored message that its filter matches, so a test registers it
// before the first put, or keeps settled messages for it. A priority queue has one App.
type App struct {
	queue  *Queue
	name   string
	filter Filter
	// progress is indexed like the queue's puts, and grows on demand.
	progress []progress
	// era is set if the App is a Ledger's.
	era *era
}

type progress struct {
	delivered, acked bool
	// committed is when an ack was first known to be committed, or 0.
	committed Moment
}

// App adds an app.
func (q *Queue) App(name string, filter Filter) *App {
	defer q.lock()()
	app := &App{queue: q, name: name, filter: filter}
	q.apps = append(q.apps, app)
	return app
}

func (a *App) of(at int) *progress { return grownTo(&a.progress, at) }

// grownTo returns an element of a table, which it lengthens if need be.
func grownTo[T any](table *[]T, at int) *T {
	*table = append(*table, make([]T, max(at+1-len(*table), 0))...)
	return &(*table)[at]
}

// Consumer records what one consumer gets and settles.
type Consumer struct {
	app          *App
	name         string
	filter       Filter
	window, held int
	fence        Moment
}

// Consumer adds a consumer. A window of 0 is not checked, for a caller that cannot tell when a holding ends.
func (a *App) Consumer(name string, window int, filter Filter) *Consumer {
	return &Consumer{app: a, name: "consumer " + name + " of app " + a.name, filter: filter, window: window}
}

// Fence says that all that the consumer gets from now on was dispatched after a moment, so it must not include
// a message whose ack was committed by then. Without a fence any repeat is legal: it may have been in flight.
// A consumer that opens on a healed and quiet cluster can be fenced at History.Now.
func (c *Consumer) Fence(at Moment) {
	defer c.app.queue.lock()()
	c.fence = max(c.fence, at)
}

// Delivered records a delivery, which is held until Acked or Released.
func (c *Consumer) Delivered(m Message, offset uint64) {
	q := c.app.queue
	defer q.lock()()
	c.held++
	if c.window > 0 && c.held > c.window {
		q.report(OverWindow, "%s holds %d messages with %v, and its window is %d", c.name, c.held, m, c.window)
	}
	at, ok := q.find(m, c.name)
	if !ok {
		return
	}
	q.place(at, offset, c.name)
	if !c.app.filter.matches(m) || !c.filter.matches(m) {
		q.report(Unwanted, "%s got message %v, which does not match", c.name, m)
	}
	p := c.app.of(at)
	p.delivered = true
	if p.committed != 0 && p.committed < c.fence {
		q.report(AckUndone, "%s got message %v at offset %d after its ack was committed", c.name, m, offset)
	}
}

// Released ends a holding in any way but an ack.
func (c *Consumer) Released(Message) {
	defer c.app.queue.lock()()
	c.held--
}

// Acked ends a holding with an ack, which may yet be lost.
func (c *Consumer) Acked(m Message) {
	defer c.app.queue.lock()()
	c.held--
	if at, ok := c.app.queue.find(m, c.name); ok {
		c.app.of(at).acked = true
	}
}

// Committed records that the broker has confirmed an ack.
func (c *Consumer) Committed(m Message) {
	q := c.app.queue
	defer q.lock()()
	if at, ok := q.find(m, c.name); ok && c.app.of(at).committed == 0 {
		c.app.of(at).committed = q.history.tick()
		if c.app.era != nil {
			c.app.era.committed(q.puts[at].offset)
		}
	}
}

// Owed counts the messages that the app is known to be owed and has not acked. A drain waits for 0.
// It takes time in proportion to the queue's history.
func (a *App) Owed() (count int) {
	defer a.queue.lock()()
	for at, p := range a.queue.puts {
		if p.taken && !a.of(at).acked && a.filter.matches(p.Message) {
			count++
		}
	}
	return count
}

func (q *Queue) checkStored() {
	for _, places := range q.byProducer {
		var previous *put
		for _, at := range places {
			p := &q.puts[at]
			if !p.taken {
				continue
			}
			if previous != nil && p.offset < previous.offset {
				q.report(OutOfOrder, "message %v is at offset %d, before %v at %d", p.Message, p.offset, previous.Message, previous.offset)
			}
			previous = p
		}
	}
	for _, app := range q.apps {
		app.check()
	}
	if q.ledger != nil {
		q.ledger.check()
	}
}

func (a *App) check() {
	q := a.queue
	for at, p := range q.puts {
		if !p.taken || !a.filter.matches(p.Message) {
			continue
		}
		switch progress := a.of(at); {
		case !progress.delivered:
			q.report(Lost, "message %v at offset %d never reached app %s", p.Message, p.offset, a.name)
		case !progress.acked:
			q.report(Stuck, "message %v at offset %d was not acked, and did not come to app %s again", p.Message, p.offset, a.name)
		}
		// Offsets have no holes, so one shows the loss of a message whose put ended as unknown.
		if _, known := q.byOffset[p.offset-1]; a.filter == nil && p.offset > 0 && !known {
			q.report(Lost, "offset %d never reached app %s", p.offset-1, a.name)
		}
	}
}
