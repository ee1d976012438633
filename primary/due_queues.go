package primary

import "github.com/ramify-mq/ramify/internal/model"

// dueQueues is the queues that wait for a chore, in order and each at most once. The zero value is empty.
type dueQueues struct {
	order  []model.QueueID
	listed map[model.QueueID]bool
}

func (d *dueQueues) empty() bool               { return len(d.order) == 0 }
func (d *dueQueues) has(id model.QueueID) bool { return d.listed[id] }

// add puts a queue at the end, unless it is listed.
func (d *dueQueues) add(id model.QueueID) {
	if d.listed == nil {
		d.listed = map[model.QueueID]bool{}
	}
	if !d.listed[id] {
		d.order = append(d.order, id)
		d.listed[id] = true
	}
}

// take removes the first queue.
func (d *dueQueues) take() model.QueueID {
	id := d.order[0]
	d.order = d.order[1:]
	delete(d.listed, id)
	return id
}
