package lines

import (
	"bytes"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestTheLargestMessageFitsInMaxJSONBytes(t *testing.T) {
	const maxBody = 1 << 20
	d := &client.Delivery{Offset: math.MaxUint64, Message: client.Message{Body: bytes.Repeat([]byte{1}, maxBody), Props: client.Props{},
		Topic: strings.Repeat("\x01", wire.MaxTopicBytes), Key: strings.Repeat("\x01", wire.MaxKeyBytes)}}
	for i := range wire.MaxProps {
		d.Props[string([]byte{byte(i)})] = strings.Repeat("\x01", wire.MaxPropsBytes/wire.MaxProps-5)
	}
	if size := len(AppendDelivery(nil, d)); size > MaxJSONBytes(maxBody) {
		t.Errorf("it has %d bytes, and the limit is %d", size, MaxJSONBytes(maxBody))
	}
}

func TestEveryFieldSurvivesTheClientsTypes(t *testing.T) {
	sent := client.Message{Body: []byte("b"), Topic: "t", Key: "k", ID: "i", Trail: "r", Urgent: true, Delete: true, Props: client.Props{"n": int64(1)}}
	if got, err := ParseMessage(AppendEvent(nil, &client.Event{Message: sent})); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v", got, err)
	}
}
