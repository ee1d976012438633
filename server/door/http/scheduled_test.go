package httpdoor_test

import (
	"strings"
	"testing"
	"time"
)

func aScheduledMessageWaits(t *testing.T, d door) {
	due := time.Now().Add(300 * time.Millisecond).UTC().Format(time.RFC3339Nano)
	d.expect("", "priority/later/put", `{"messages":[{"body":"distant","delay":"7d"},{"body":"soon","not_before":"`+due+`"}]}`)
	got := d.expect("", "priority/later/get", `{"max":2}`)
	if got.bodies() != "soon" || !strings.Contains(got.text, `"not_before":"`+due+`"`) {
		t.Errorf("got %s", got.text)
	}
	// Its time has passed, so it can be moved to any queue.
	d.expect("", "stream/later/put", `{"messages":[{"body":"soon","not_before":"`+due+`"}]}`)
	d.expect("invalid", "stream/later/put", `{"messages":[{"body":"","delay":"1s"}]}`)

	for _, wrong := range []string{`"delay":60`, `"delay":"-1s"`, `"delay":"367d"`, `"not_before":"2027-03-04T05:00:00"`,
		`"not_before":"9999-01-01T00:00:00Z"`, `"delay":"1s","not_before":"` + due + `"`} {
		d.expect("invalid", "priority/later/put", `{"messages":[{"body":"",`+wrong+`}]}`)
	}
	if scheduled := d.app("priority/later").Scheduled; scheduled != 1 {
		t.Errorf("%d messages are scheduled", scheduled)
	}
}
