package leaf

import (
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/test/support/transcript"
)

func TestAConsumerThatTakesNothingKeepsNothingThatWasRecalled(t *testing.T) {
	s := newScript()
	do := func(format string, args ...any) { s.Do(transcript.NewLine(t, format, fmt.Sprintf(format, args...))) }
	do("start priority/jobs")
	do("consumer c")
	for offset := range 10 {
		do("server deliver %d body | g1 %[1]d", offset)
		if offset != 5 {
			do("server recall g1 %d", offset)
		}
	}
	c := s.consumers[0]
	if kept := len(c.holdings.unread); kept != 1 || c.Take().Offset != 5 {
		t.Errorf("%d frames are kept for one message", kept)
	}
}
