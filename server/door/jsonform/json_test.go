package jsonform

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

func TestTheJSONForm(t *testing.T) {
	at := time.Date(2026, 3, 4, 6, 0, 0, 500_000_000, time.FixedZone("east", 3600))
	full := driver.Message{Body: []byte("<é>\n\x1b\u009b"), Topic: "a.b", Key: "k\xff", Props: map[string]any{
		"i": int64(5), "f": 5.0, "e": 1e300, "b": true, "s": "x", "raw": []byte{0, 255}, "nan": math.NaN(), "low": math.Inf(-1)}}
	for want, got := range map[string][]byte{
		`{"offset":7,"time":"2026-03-04T05:00:00.5Z","topic":"a.b","key":"k\udcff","props":{"b":true,"e":1e+300,"f":5.0,"i":5,` +
			`"low":{"float":"-Inf"},"nan":{"float":"NaN"},"raw":{"base64":"AP8="},"s":"x"},"attempt":2,"body":"<é>\n\u001b\u009b"}`: AppendDelivery(
			nil, &driver.Delivery{Message: full, Offset: 7, Time: at, Attempt: 2}, nil),
		`{"offset":0,"time":"2026-03-04T05:00:00.5Z","attempt":1,"body":""}`: AppendDelivery(nil, &driver.Delivery{Time: at, Attempt: 1}, nil),
		`{"time":"2026-03-04T05:00:00.5Z","body_base64":"/w=="}`:             AppendEvent(nil, &driver.Event{Message: driver.Message{Body: []byte{255}}, Time: at}, nil),
		`{"offset":0,"cursor":"c1_x","time":"2026-03-04T05:00:00.5Z","key":"k","delete":true,"body":""}`: AppendEventAt(
			nil, &driver.Event{Message: driver.Message{Key: "k", Delete: true}, Time: at}, "c1_x", nil),
		`{"live":false}`: AppendLive(nil, false),
		`{"gap":{"reason":"too \"slow\"","live":true}}`: AppendEvent(nil, &driver.Event{Gap: &driver.Gap{Reason: `too "slow"`, Live: true}}, nil),
	} {
		if string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAMessageNeedsOnlyWhatItHas(t *testing.T) {
	for object, want := range map[string]driver.Message{
		`{"body":""}`:        {Body: []byte{}},
		`{"body_base64":""}`: {Body: []byte{}},
		`{"key":"k","delete":true,"cursor":"c1_x","shard":3}`: {Key: "k", Delete: true},
		`{"key":"k","delay":"1d12h"}`:                         {Key: "k", Delay: 36 * time.Hour},
		`{"topic":"ping"}`:                                    {Topic: "ping"},
		`{"offset":1,"epoch":2,"reason":"r","key":null,"body":null,"body_base64":"aGk=","props":{"a":null}}`: {Body: []byte("hi"), Props: map[string]any{}},
	} {
		if got, err := ParseMessage([]byte(object)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, %v", object, got, err)
		}
	}
}

func TestWhatIsNotAMessageIsRefused(t *testing.T) {
	var tooMany []string
	for i := range 256 {
		tooMany = append(tooMany, fmt.Sprintf(`"f%d":1`, i))
	}
	for object, want := range map[string]string{
		`{}`:                             `no "body"`,
		`{"Body":"x"}`:                   `no field "Body"`,
		`{"body":{"a":1}}`:               `"body" must be a string`,
		`{"key":"k","delete":1}`:         `"delete" must be true or false`,
		`{"live":true,"body":"x"}`:       `no field "live"`,
		`{"key":"k","delay":60}`:         `"delay" must be a length of time`,
		`{"topic":5}`:                    `"topic" must be a string`,
		`{"body":"","body_base64":""}`:   "two bodies",
		`{"body_base64":"!"}`:            "base64",
		`{"props":[]}`:                   "must be an object",
		`{"props":{"a":[1]}}`:            `property "a": it must be`,
		`{"props":{"a":{"float":"x"}}}`:  `property "a": it must be`,
		`{"props":{"a":{"base64":"!"}}}`: "base64",
		`{"body":"\ud83d"}`:              "half of a surrogate pair",

		`{"props":{` + strings.Join(tooMany, ",") + `}}`: "more than 255",
	} {
		if _, err := ParseMessage([]byte(object)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", object, err, want)
		}
	}
	if _, err := ParseMessage(AppendEvent(nil, &driver.Event{Gap: &driver.Gap{}}, nil)); !errors.Is(err, ErrGap) {
		t.Errorf("a gap gave %v", err)
	}
	if _, err := ParseMessage(AppendLive(nil, true)); !errors.Is(err, ErrGap) {
		t.Errorf("a change of being live gave %v", err)
	}
}
