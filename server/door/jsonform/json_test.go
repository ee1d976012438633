package jsonform

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestTheJSONForm(t *testing.T) {
	at := time.Date(2026, 3, 4, 6, 0, 0, 500_000_000, time.FixedZone("east", 3600))
	full := client.Message{Body: []byte("<é>\n\x1b\u009b"), Topic: "a.b", Key: "k\xff", Props: client.Props{
		"i": int64(5), "f": 5.0, "e": 1e300, "b": true, "s": "x", "raw": []byte{0, 255}, "nan": math.NaN(), "low": math.Inf(-1)}}
	for want, got := range map[string][]byte{
		`{"offset":7,"time":"2026-03-04T05:00:00.5Z","topic":"a.b","key":"k\udcff","props":{"b":true,"e":1e+300,"f":5.0,"i":5,` +
			`"low":{"float":"-Inf"},"nan":{"float":"NaN"},"raw":{"base64":"AP8="},"s":"x"},"attempt":2,"body":"<é>\n\u001b\u009b"}`: AppendDelivery(
			nil, &client.Delivery{Message: full, Offset: 7, Time: at, Attempt: 2}),
		`{"offset":0,"time":"2026-03-04T05:00:00.5Z","attempt":1,"body":""}`: AppendDelivery(nil, &client.Delivery{Time: at, Attempt: 1}),
		`{"time":"2026-03-04T05:00:00.5Z","body_base64":"/w=="}`:             AppendEvent(nil, &client.Event{Message: client.Message{Body: []byte{255}}, Time: at}),
		`{"gap":{"reason":"too \"slow\"","live":true}}`:                      AppendEvent(nil, &client.Event{Gap: &client.Gap{Reason: `too "slow"`, Live: true}}),
	} {
		if string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAMessageNeedsOnlyWhatItHas(t *testing.T) {
	for object, want := range map[string]client.Message{
		`{"body":""}`:        {Body: []byte{}},
		`{"body_base64":""}`: {Body: []byte{}},
		`{"topic":"ping"}`:   {Topic: "ping"},
		`{"offset":1,"epoch":2,"reason":"r","key":null,"body":null,"body_base64":"aGk=","props":{"a":null}}`: {Body: []byte("hi"), Props: client.Props{}},
	} {
		if got, err := ParseMessage([]byte(object)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, %v", object, got, err)
		}
	}
}

func TestWhatIsNotAMessageIsRefused(t *testing.T) {
	for object, want := range map[string]string{
		`{}`:                             `no "body"`,
		`{"Body":"x"}`:                   `no field "Body"`,
		`{"body":{"a":1}}`:               `"body" must be a string`,
		`{"topic":5}`:                    `"topic" must be a string`,
		`{"body":"","body_base64":""}`:   "two bodies",
		`{"body_base64":"!"}`:            "base64",
		`{"props":[]}`:                   "must be an object",
		`{"props":{"a":[1]}}`:            `property "a": it must be`,
		`{"props":{"a":{"float":"x"}}}`:  `property "a": it must be`,
		`{"props":{"a":{"base64":"!"}}}`: "base64",
		`{"body":"\ud83d"}`:              "half of a surrogate pair",

		`{"props":` + objectWithFields(256) + `}`: "more than 255",
	} {
		if _, err := ParseMessage([]byte(object)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", object, err, want)
		}
	}
	if _, err := ParseMessage(AppendEvent(nil, &client.Event{Gap: &client.Gap{}})); !errors.Is(err, ErrGap) {
		t.Errorf("a gap gave %v", err)
	}
}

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
