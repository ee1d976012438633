package domainfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
)

// maxFileBytes has room for the export of a cluster that is at its limits.
const maxFileBytes = 16 << 20

var errNoDomains = errors.New(`it has no key "domains": start from what "ramify domain export" prints`)

// Read reads a file in UTF-8, or in UTF-16 with a byte-order mark. It returns the first mistake, with its line.
func Read(input io.Reader) (File, error) {
	root, err := parse(input)
	if err != nil {
		return File{}, err
	}
	var t tree
	top, err := t.pairs(root, `the key "domains"`, 0)
	if err != nil {
		return File{}, err
	}
	for _, p := range top {
		if p.key != domainsKey {
			return File{}, errorAt(p.line, `%.140q is not a key of this file: the only one is "domains", and each domain is indented under it`, p.key)
		}
	}
	if len(top) == 0 {
		return File{}, errNoDomains
	}
	named, err := t.pairs(top[0].value, `domains by name, as in "orders: {mode: fanout}"`, 0)
	if err != nil {
		return File{}, err
	}
	var file File
	for _, p := range named {
		domain, err := readDomain(&t, p)
		if err != nil {
			return File{}, err
		}
		file.domains = append(file.domains, domain)
	}
	return file, nil
}

func readDomain(t *tree, named pair) (declared, error) {
	domain := declared{name: named.key, line: named.line, modeLine: named.line}
	if err := model.CheckName("domain", domain.name); err != nil {
		return domain, errorAt(named.line, "%w", err)
	}
	pairs, err := t.pairs(named.value, fmt.Sprintf(`the settings of domain %s, as in "mode: priority"`, domain.name), 0)
	if err != nil {
		return domain, err
	}
	for _, p := range pairs {
		if p.key == modeKey {
			domain.modeLine = p.line
			domain.mode, err = readMode(t, p)
		} else {
			var v value
			v, err = readValue(t, p)
			domain.values = append(domain.values, v)
		}
		if err != nil {
			return domain, err
		}
	}
	return domain, nil
}

func readMode(t *tree, p pair) (client.Mode, error) {
	mode, err := t.text(p.value, modeKey)
	if err == nil && !slices.Contains(model.Modes, model.Mode(mode)) {
		err = errorAt(p.line, "%.40q is not a mode: use %s", mode, model.ModeNames)
	}
	return client.Mode(mode), err
}

func readValue(t *tree, p pair) (v value, err error) {
	at := slices.IndexFunc(settings.All, func(s settings.Setting) bool { return s.Flag == p.key })
	if at < 0 {
		return v, errorAt(p.line, "%.40q is not a setting: use %s", p.key, knownKeys())
	}
	v = value{setting: settings.All[at], line: p.line}
	if v.setting.Kind == settings.Apps {
		v.apps, err = readApps(t, p)
		return v, err
	}
	text, err := t.text(p.value, p.key)
	if err != nil {
		return v, err
	}
	if v.setting.Kind == settings.Confirm {
		v.confirm = client.Confirm(text)
		if v.confirm != client.ConfirmQuorum && v.confirm != client.ConfirmAll {
			err = errors.New("give quorum or all")
		}
	} else {
		v.number, err = v.setting.Parse(text)
	}
	if err != nil {
		return v, errorAt(p.line, "%s cannot be %.40q: %w", p.key, text, err)
	}
	return v, nil
}

// readApps takes a list, in which every item is a name, or the text that the flag takes.
func readApps(t *tree, p pair) ([]string, error) {
	node, err := t.visit(p.value)
	if err != nil {
		return nil, err
	}
	if node.Kind != yaml.SequenceNode {
		// Taken for a name, "apps: false" would shut out every real app.
		if node.ShortTag() != "!!str" && !settings.Undoes(node.Value) {
			return nil, errorAt(p.line, "%s cannot be %s: give a list of names such as [billing, audit], or none", p.key, describe(node))
		}
		apps, err := settings.ParseApps(node.Value)
		if err != nil {
			return nil, errorAt(p.line, "%w", err)
		}
		return apps, nil
	}
	var apps []string
	for _, item := range node.Content {
		app, err := t.text(item, "the name of an app")
		if err != nil {
			return nil, err
		}
		if err := model.CheckName("app", app); err != nil {
			return nil, errorAt(item.Line, "%w", err)
		}
		apps = append(apps, app)
	}
	return apps, nil
}

func knownKeys() string {
	keys := []string{modeKey}
	for _, setting := range settings.All {
		keys = append(keys, setting.Flag)
	}
	return strings.Join(keys, ", ")
}
