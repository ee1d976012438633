package topology

import (
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestEveryPageOfASearchIsRightThoughSomeOfItsFirstQueuesAreGone(t *testing.T) {
	snapshot := &Snapshot{View: &model.View{}, indexes: newIndexes()}
	for i, name := range []string{"d/a", "d/b", "d/c", "d/d", "d/e", "d/f", "dd/a"} {
		snapshot.queues.Set(name, model.Location{ID: model.QueueID(i + 1)})
	}
	want := []string{"d/e", "d/b", "d/a", "d/c", "d/d", "d/f"}
	for skip := range 12 {
		for limit := 1; limit < 8; limit++ {
			page, matches := snapshot.SearchQueues(Search{Match: Match{Domain: "d"}, First: []model.QueueID{99, 5, 7, 2}, Skip: skip, Limit: limit})
			var got []string
			for _, queue := range page {
				got = append(got, queue.Name)
			}
			if matches != len(want) || !slices.Equal(got, want[min(skip, matches):min(skip+limit, matches)]) {
				t.Errorf("after %d, a page of %d has %v of %d", skip, limit, got, matches)
			}
		}
	}
}
