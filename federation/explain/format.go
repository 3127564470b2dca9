package explain

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"strings"

	"starcast/federation/plan"
)

// Options choose what is printed.
type Options struct {
	Verbose, Costs, Timing bool
	// Format is text, json, xml or yaml.
	Format string
}

// Rows returns the rows of EXPLAIN's result: a line each for text, and otherwise
// one document.
func Rows(p *plan.Plan, profile *plan.Profile, options Options) []string {
	root := Describe(p, profile, options.Verbose)
	document := []field{{name: "Plan", object: options.fields(root, profile.Analyzed)}}
	if profile.Analyzed {
		document = append(document,
			field{name: "Planning Time", scalar: fmt.Sprintf("%.3f", milliseconds(profile.Planning))},
			field{name: "Execution Time", scalar: fmt.Sprintf("%.3f", milliseconds(profile.Execution))})
	}
	var out strings.Builder
	switch options.Format {
	case "json":
		writeJSON(&out, "  ", document)
		return []string{"[\n  " + out.String() + "\n]"}
	case "yaml":
		writeYAML(&out, "- ", document)
		return []string{strings.TrimSuffix(out.String(), "\n")}
	case "xml":
		writeXML(&out, "  ", field{name: "Query", object: document})
		return []string{"<explain xmlns=\"http://www.postgresql.org/2009/explain\">\n" + out.String() + "</explain>"}
	}
	lines := options.lines(nil, root, "", profile.Analyzed)
	for _, f := range document[1:] {
		lines = append(lines, f.name+": "+f.scalar+" ms")
	}
	return lines
}

func (o Options) lines(lines []string, n *Node, indent string, analyzed bool) []string {
	line := strings.TrimSpace(n.Type + " " + n.Target)
	if o.Costs {
		line += fmt.Sprintf("  (cost=0.00..%.2f rows=%.0f width=%d)", n.Cost, math.Ceil(n.Rows), n.Width)
	}
	switch a := n.Actual; {
	case !analyzed:
	case a == nil:
		line += " (stopped by LIMIT)"
	case o.Timing:
		line += fmt.Sprintf(" (actual time=%.3f..%.3f rows=%d loops=1)", milliseconds(a.Began), milliseconds(a.Ended), a.Rows)
	default:
		line += fmt.Sprintf(" (actual rows=%d loops=1)", a.Rows)
	}
	if indent != "" {
		line, indent = indent+"->  "+line, indent+"    "
	}
	lines, indent = append(lines, line), indent+"  "
	for _, p := range n.Properties {
		if p.Items == nil {
			lines = append(lines, indent+p.Name+": "+p.Value)
		}
		for _, item := range p.Items {
			lines = append(lines, indent+p.Name+" "+item.Text)
		}
	}
	for _, input := range n.Inputs {
		lines = o.lines(lines, input, indent, analyzed)
	}
	return lines
}

// field is a member of a structured document. It has one kind of value.
type field struct {
	name   string
	scalar string // a number or a boolean
	text   *string
	object []field
	list   [][]field
	// element names the members of list in XML.
	element string
}

func (o Options) fields(n *Node, analyzed bool) []field {
	fields := []field{{name: "Node Type", text: &n.Type}}
	number := func(name, format string, value float64) {
		fields = append(fields, field{name: name, scalar: fmt.Sprintf(format, value)})
	}
	if n.Target != "" {
		fields = append(fields, field{name: "Relation Name", text: new(strings.TrimPrefix(n.Target, "on "))})
	}
	if o.Costs {
		number("Startup Cost", "%.2f", 0)
		number("Total Cost", "%.2f", n.Cost)
		number("Plan Rows", "%.0f", math.Ceil(n.Rows))
		number("Plan Width", "%.0f", float64(n.Width))
	}
	if a := n.Actual; analyzed && a != nil {
		if o.Timing {
			number("Actual Startup Time", "%.3f", milliseconds(a.Began))
			number("Actual Total Time", "%.3f", milliseconds(a.Ended))
		}
		number("Actual Rows", "%.0f", float64(a.Rows))
		number("Actual Loops", "%.0f", 1)
	} else if analyzed {
		fields = append(fields, field{name: "Stopped by Limit", scalar: "true"})
	}
	for _, p := range n.Properties {
		if p.Items != nil {
			details := field{name: p.Name + " Details", element: "Item"}
			for _, item := range p.Items {
				details.list = append(details.list, item.fields)
			}
			fields = append(fields, details)
		} else {
			fields = append(fields, field{name: p.Name, text: &p.Value})
		}
	}
	if len(n.Inputs) > 0 {
		inputs := field{name: "Plans", element: "Plan"}
		for _, input := range n.Inputs {
			inputs.list = append(inputs.list, o.fields(input, analyzed))
		}
		fields = append(fields, inputs)
	}
	return fields
}

// inline returns a value that fits one line, in JSON, which is YAML too.
func (f field) inline() string {
	if f.text == nil {
		return f.scalar
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(*f.text) // strings always encode
	return strings.TrimSuffix(out.String(), "\n")
}

func writeJSON(out *strings.Builder, indent string, fields []field) {
	inner := indent + "  "
	separator := "{"
	for _, f := range fields {
		fmt.Fprintf(out, "%s\n%s%q: ", separator, inner, f.name)
		separator = ","
		switch {
		case f.object != nil:
			writeJSON(out, inner, f.object)
		case f.list != nil:
			opener := "["
			for _, input := range f.list {
				out.WriteString(opener + "\n" + inner + "  ")
				writeJSON(out, inner+"  ", input)
				opener = ","
			}
			out.WriteString("\n" + inner + "]")
		default:
			out.WriteString(f.inline())
		}
	}
	out.WriteString("\n" + indent + "}")
}

// writeYAML starts the first line with lead, and the others with as many spaces.
func writeYAML(out *strings.Builder, lead string, fields []field) {
	indent := strings.Repeat(" ", len(lead))
	for _, f := range fields {
		out.WriteString(strings.TrimRight(lead+f.name+": "+f.inline(), " ") + "\n")
		lead = indent
		writeYAML(out, indent+"  ", f.object)
		for _, input := range f.list {
			writeYAML(out, indent+"  - ", input)
		}
	}
}

func writeXML(out *strings.Builder, indent string, f field) {
	tag := strings.ReplaceAll(f.name, " ", "-")
	out.WriteString(indent + "<" + tag + ">")
	members := f.object
	for _, input := range f.list {
		members = append(members, field{name: f.element, object: input})
	}
	switch {
	case members != nil:
		out.WriteString("\n")
		for _, member := range members {
			writeXML(out, indent+"  ", member)
		}
		out.WriteString(indent)
	case f.text != nil:
		_ = xml.EscapeText(out, []byte(*f.text)) // a Builder never fails
	default:
		out.WriteString(f.scalar)
	}
	out.WriteString("</" + tag + ">\n")
}
