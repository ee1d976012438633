// Package heap is a priority queue that tells each item its index, so that the item can be moved or removed later.
// Unlike container/heap, it needs no adapter for each type of item, and allocates nothing for one.
package heap

// Item is what a Heap holds.
type Item[T any] interface {
	Before(other T) bool
	// SetPlace is told the item's index whenever that changes, and -1 when it leaves.
	SetPlace(index int)
}

// Heap has at index 0 the item that comes before all others.
type Heap[T Item[T]] []T

// Push adds an item.
func (h *Heap[T]) Push(item T) {
	*h = append(*h, item)
	h.Fix(len(*h) - 1)
}

// Remove takes out the item at an index, and returns it.
func (h *Heap[T]) Remove(index int) T {
	var none T
	items, last := *h, len(*h)-1
	item := items[index]
	items[index] = items[last]
	items[last] = none
	*h = items[:last]
	if index < last {
		h.Fix(index)
	}
	item.SetPlace(-1)
	return item
}

// Fix moves the item at an index to where it now belongs.
func (h *Heap[T]) Fix(index int) {
	items, item := *h, (*h)[index]
	fillFrom := func(other int) {
		items[index] = items[other]
		items[index].SetPlace(index)
		index = other
	}
	for index > 0 && item.Before(items[(index-1)/2]) {
		fillFrom((index - 1) / 2)
	}
	for child := 2*index + 1; child < len(items); child = 2*index + 1 {
		if child+1 < len(items) && items[child+1].Before(items[child]) {
			child++
		}
		if !items[child].Before(item) {
			break
		}
		fillFrom(child)
	}
	items[index] = item
	item.SetPlace(index)
}
