package domainfile

import (
	"bytes"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/settings"
	"github.com/ramify-mq/ramify/server/admin"
)

// Export returns a file that has all the cluster's domains. Applied to that cluster, it changes nothing.
func (c Cluster) Export() ([]byte, error) {
	named := &yaml.Node{Kind: yaml.MappingNode}
	for _, domain := range c.Domains {
		body := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{plain(modeKey), plain(string(domain.Mode))}}
		for _, v := range c.valuesToWrite(domain) {
			node, err := nodeOf(v)
			if err != nil {
				return nil, err
			}
			body.Content = append(body.Content, plain(v.setting.Flag), node)
		}
		// Encode quotes a name that a reader of YAML would take for something else, such as no or 1e3.
		var name yaml.Node
		if err := name.Encode(domain.Name); err != nil {
			return nil, err
		}
		named.Content = append(named.Content, &name, body)
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{plain(domainsKey), named}}); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return text.Bytes(), err
}

// valuesToWrite returns every setting that is on, even at its default, so that another version's defaults do not change it.
// It adds those that are off and would come on if they were left out.
func (c Cluster) valuesToWrite(domain client.Domain) (written []value) {
	values := valuesOf(domain)
	on := slices.DeleteFunc(slices.Clone(values), value.isOff)
	ifLeftOut, err := admin.Preview(request(domain.Name, domain.Mode, on), &domain, c.Level)
	if err != nil {
		// This version would not make such a domain, so its defaults say nothing.
		return values
	}
	for i, byDefault := range valuesOf(ifLeftOut) {
		if !values[i].isOff() || !byDefault.isOff() {
			written = append(written, values[i])
		}
	}
	return written
}

func nodeOf(v value) (*yaml.Node, error) {
	if v.setting.Kind != settings.Apps {
		return plain(v.String()), nil
	}
	var list yaml.Node
	err := list.Encode(v.apps)
	return &list, err
}

func plain(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }
