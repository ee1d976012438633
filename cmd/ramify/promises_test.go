package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/doctor"
	"github.com/ramify-mq/ramify/cmd/ramify/domainfile"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door/jsonform"
	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/test/support/listing"
)

// views has what each command prints with --json.
var views = map[string]reflect.Type{
	"status":              reflect.TypeFor[client.Status](),
	"node ls":             reflect.TypeFor[[]client.NodeStatus](),
	"queue ls":            reflect.TypeFor[[]client.QueueInfo](),
	"queue info":          reflect.TypeFor[client.QueueInfo](),
	"domain ls":           reflect.TypeFor[[]client.Domain](),
	"domain apply":        reflect.TypeFor[client.Domain](),
	"domain apply --file": reflect.TypeFor[domainfile.Plan](),
	"consumer ls":         reflect.TypeFor[[]client.ConsumerInfo](),
	"token ls":            reflect.TypeFor[[]client.TokenInfo](),
	"issuer ls":           reflect.TypeFor[[]client.Issuer](),
	"issuer add":          reflect.TypeFor[addedIssuer](),
	"tree":                reflect.TypeFor[client.Hop](),
	"why":                 reflect.TypeFor[client.Why](),
	"doctor":              reflect.TypeFor[[]doctor.Finding](),
	"inspect":             reflect.TypeFor[offline.Inspection](),
	"inspect backup":      reflect.TypeFor[backupInspection](),
	"restore":             reflect.TypeFor[offline.Restoration](),
	"recover":             reflect.TypeFor[offline.Recovery](),
	"bench":               reflect.TypeFor[bench.Report](),
	"version":             reflect.TypeFor[buildVersion](),
}

// messageCommands read or write messages with --json.
var messageCommands = []string{"put", "get", "peek", "request"}

func TestTheCommandLineKeepsItsPromises(t *testing.T) {
	root := newRootCommand()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	offered := slices.Concat(commandLines(t, root), messageLines(t), []string{
		"variable " + tokenVariable, "variable " + serverVariable,
		fmt.Sprint("exit refused ", exitRefused), fmt.Sprint("exit usage ", exitUsage),
		fmt.Sprint("exit unreachable ", exitUnreachable), fmt.Sprint("exit unknown ", exitUnknown), fmt.Sprint("exec exit reject ", exitReject),
	})
	for command, view := range views {
		offered = append(offered, fieldLines("json "+command+" ", view, nil)...)
	}
	for _, workload := range bench.Names() {
		offered = append(offered, "workload "+workload)
	}
	listing.Check(t, "testdata/promises.txt", offered)
}

func commandLines(t *testing.T, cmd *cobra.Command) []string {
	path := cmd.CommandPath()
	offered := []string{"command " + path}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		offered = append(offered, fmt.Sprintf("flag %s --%s %s", path, flag.Name, strings.ToLower(flag.Value.Type())))
		if flag.Shorthand != "" {
			offered = append(offered, fmt.Sprintf("flag %s --%s is -%s", path, flag.Name, flag.Shorthand))
		}
		if strings.HasSuffix(cmd.Long, variablesHelp) {
			offered = append(offered, fmt.Sprintf("variable %s of %s", variableOf(flag.Name), path))
		}
	})
	if name := strings.TrimPrefix(path, "ramify "); cmd.Flags().Lookup("json") != nil && views[name] == nil && !slices.Contains(messageCommands, name) {
		t.Errorf("%s has --json, and is not among the views", path)
	}
	for _, child := range cmd.Commands() {
		offered = append(offered, commandLines(t, child)...)
	}
	return offered
}

// fieldLines gives the path of each value as jq would, with its JSON type. A field that is always there has a second
// line, so that it cannot become one that may be left out.
func fieldLines(path string, of reflect.Type, within []reflect.Type) (offered []string) {
	switch kind := of.Kind(); {
	case of == reflect.TypeFor[time.Time]():
		return []string{path + " time"}
	case kind == reflect.Pointer:
		return fieldLines(path, of.Elem(), within)
	case kind == reflect.Slice:
		return fieldLines(path+"[]", of.Elem(), within)
	case kind == reflect.Bool, kind == reflect.String:
		return []string{path + " " + kind.String()}
	case kind == reflect.Float64:
		return []string{path + " number"}
	case reflect.Zero(of).CanInt(), reflect.Zero(of).CanUint():
		return []string{path + " integer"}
	case slices.Contains(within, of):
		return []string{path + " like its parent"}
	}
	for _, field := range reflect.VisibleFields(of) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" || !field.IsExported() || name == "-" {
			continue
		}
		offered = append(offered, fieldLines(path+"."+cmp.Or(name, field.Name), field.Type, append(within, of))...)
		if options == "" {
			offered = append(offered, path+"."+cmp.Or(name, field.Name)+" always")
		}
	}
	return offered
}

// messageLines lists what is written of a message that has everything, as JSON and as variables.
func messageLines(t *testing.T) (offered []string) {
	full := &client.Delivery{Offset: 1, Attempt: 1, Epoch: 1, Reason: "r", Message: client.Message{Topic: "t", Key: "k", ID: "i", Trail: "t", Urgent: true, Delete: true,
		Props: client.Props{"bytes": []byte{1}, "nan": math.NaN()}}}
	var addFields func(path string, object []byte)
	addFields = func(path string, object []byte) {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(object, &fields); err != nil {
			t.Fatal(err)
		}
		for name, value := range fields {
			if value[0] == '{' {
				addFields(path+"."+name, value)
			} else {
				offered = append(offered, path+"."+name+" "+map[byte]string{'"': "string", 't': "bool", '1': "integer"}[value[0]])
			}
		}
	}
	addFields("json message ", lines.AppendDelivery(nil, full))
	addFields("json message ", lines.AppendEvent(nil, &client.Event{Message: client.Message{Body: []byte{0xff}}}))
	addFields("json message ", lines.AppendEvent(nil, &client.Event{Gap: &client.Gap{Live: true}}))
	addFields("json message ", jsonform.AppendEventAt(nil, &driver.Event{Offset: 1}, "c", nil))
	addFields("json message ", jsonform.AppendLive(nil, true))

	for _, variable := range newEnvironment("q", "a").with(full, "c") {
		if name, _, _ := strings.Cut(variable, "="); !slices.Contains(os.Environ(), variable) {
			offered = append(offered, "exec variable "+name)
		}
	}
	return offered
}

// printsItsView checks that a command's JSON is that of the type whose fields are promised for it.
func (u *user) printsItsView(view, printed string) {
	u.t.Helper()
	value := reflect.New(views[view]).Interface()
	u.check(json.Unmarshal([]byte(printed), value))
	var again bytes.Buffer
	encoder := json.NewEncoder(&again)
	encoder.SetEscapeHTML(false)
	u.check(encoder.Encode(value))
	u.same(printed, again.String())
}

func TestEachCommandPrintsTheViewThatIsPromised(t *testing.T) {
	u, node := withNode(t)
	check := func(view string, args ...string) {
		t.Helper()
		u.printsItsView(view, u.run(slices.Concat(strings.Fields(view), args, []string{"--json"})...))
	}
	u.listen("jobs")
	for _, view := range []string{"status", "node ls", "queue ls", "domain ls", "token ls", "doctor", "version"} {
		check(view)
	}
	for _, view := range []string{"queue info", "consumer ls", "tree", "why"} {
		check(view, "jobs")
	}
	check("domain apply", "priority")
	check("domain apply --file", u.writeFile("domains.yaml", "domains: {priority: {ttl: 1h}, mail: {mode: fanout}}"))
	u.run("backup", "backup")
	check("inspect backup")
	check("restore", "backup", "--data", "restored")
	node.kill()
	data := filepath.Dir(u.adminTokenPath())
	check("inspect", data)
	check("recover", "--data", data, "--yes")
}
