package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

const (
	// propPrefix keeps a property from ever being RAMIFY_TOKEN, or any other variable that means something.
	propPrefix = "RAMIFY_PROP_"
	// trailVariable is read by put, so that a command can put its message back with --id.
	trailVariable = "RAMIFY_TRAIL"
	// maxVariableBytes is the longest NAME=VALUE with which Linux starts a program.
	maxVariableBytes = 128<<10 - 1
)

var (
	messageVariable = regexp.MustCompile(`^RAMIFY_(QUEUE|APP|OFFSET|CURSOR|DELETE|TIME|TOPIC|KEY|ID|TRAIL|URGENT|NOT_BEFORE|ATTEMPT|EPOCH|REASON|PROPS|PROP_[^=]*)=`)
	variableName    = regexp.MustCompile(`^[A-Za-z0-9_]+$`)
)

// environment is the variables of a command.
type environment []string

// newEnvironment copies this process's variables, without any that describe the message of an outer get --exec.
func newEnvironment(queue, app string) environment {
	env := environment(slices.DeleteFunc(os.Environ(), messageVariable.MatchString))
	env.set("RAMIFY_QUEUE", queue)
	env.set("RAMIFY_APP", app)
	return slices.Clip(env)
}

// set adds a variable, unless its value is empty.
func (env *environment) set(name, value string) {
	if value != "" {
		*env = append(*env, name+"="+value)
	}
}

// usable returns the variables with which a program can be started, and the names of the others.
func (env environment) usable() (kept environment, unset []string) {
	for _, variable := range env {
		if len(variable) <= maxVariableBytes && !strings.Contains(variable, "\x00") {
			kept = append(kept, variable)
			continue
		}
		name, _, _ := strings.Cut(variable, "=")
		unset = append(unset, name)
	}
	return kept, unset
}

// with adds the variables that describe a message. Only a consumer's has an attempt, and a broadcast has no offset or cursor.
func (env environment) with(m *client.Delivery, cursor string) environment {
	if m.Attempt > 0 || cursor != "" {
		env.set("RAMIFY_OFFSET", strconv.FormatUint(m.Offset, 10))
	}
	if m.Attempt > 0 {
		env.set("RAMIFY_ATTEMPT", strconv.Itoa(m.Attempt))
	}
	if m.Delete {
		env.set("RAMIFY_DELETE", "true")
	}
	env.set("RAMIFY_CURSOR", cursor)
	if m.Epoch > 0 {
		env.set("RAMIFY_EPOCH", strconv.FormatUint(m.Epoch, 10))
	}
	if m.Urgent {
		env.set("RAMIFY_URGENT", "true")
	}
	if !m.NotBefore.IsZero() {
		env.set("RAMIFY_NOT_BEFORE", m.NotBefore.UTC().Format(time.RFC3339Nano))
	}
	env.set("RAMIFY_TIME", m.Time.UTC().Format(time.RFC3339Nano))
	env.set("RAMIFY_TOPIC", m.Topic)
	env.set("RAMIFY_KEY", m.Key)
	env.set("RAMIFY_ID", m.ID)
	env.set(trailVariable, m.Trail)
	env.set("RAMIFY_REASON", m.Reason)
	env.set("RAMIFY_PROPS", string(jsonform.AppendProps(nil, m.Props)))
	for name, value := range m.Props {
		if variableName.MatchString(name) {
			env = append(env, propPrefix+name+"="+propText(value))
		}
	}
	return env
}

func propText(value any) string {
	if raw, ok := value.([]byte); ok {
		return base64.StdEncoding.EncodeToString(raw)
	}
	if float, ok := value.(float64); ok && float > -1e21 && float < 1e21 {
		return strconv.FormatFloat(float, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}
