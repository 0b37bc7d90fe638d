package statusfiles

import (
	"encoding/binary"
	"fmt"
	"math/rand"
	"slices"
	"strings"
)

// generator writes status files in mixed styles, most of them valid.
type generator struct {
	*rand.Rand
	// The anchors written so far, by the kind of value that they hold.
	anchors map[string][]string
}

func (g *generator) pick(choices ...string) string { return choices[g.Intn(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.Intn(n) == 0 }

func (g *generator) file() []byte {
	g.anchors = map[string][]string{}
	indent := g.pick("\n", "\n", "\n", "")
	text := g.pick("", "", "---\n", "# status\n", "%YAML 1.1\n---\n") + g.value("file", indent, 0) +
		g.pick("\n", "\n", "", "\n\n", " # end", "\n...\n", "\n---\nnodes: 1\n")
	text = strings.ReplaceAll(text, "\n", g.pick("\n", "\n", "\r\n"))
	switch g.Intn(20) {
	case 0:
		return toUTF16(text, binary.LittleEndian)
	case 1:
		return toUTF16(text, binary.BigEndian)
	case 2:
		return []byte("\ufeff" + text)
	}
	return []byte(text)
}

// value writes a value of a kind. indent starts its lines, and is empty in flow style.
func (g *generator) value(kind, indent string, depth int) string {
	if g.oneIn(50) || depth > 5 {
		kind = g.pick("node_name", "restarted", "note")
	}
	if names := g.anchors[kind]; len(names) > 0 && g.oneIn(2) {
		return "*" + g.pick(names...)
	}
	if g.oneIn(4) {
		indent = ""
	}
	text := g.content(kind, indent, depth+1)
	if g.oneIn(3) {
		name := fmt.Sprint("a", g.Intn(40))
		g.anchors[kind] = append(g.anchors[kind], name)
		return "&" + name + " " + text
	}
	return text
}

func (g *generator) content(kind, indent string, depth int) string {
	var items []string
	inner := indent
	if indent != "" {
		inner += g.pick("  ", "    ")
	}
	pairs := func(keys ...string) string {
		for _, key := range keys {
			kind := key
			if key == "<<" || key == "defaults" {
				kind = g.pick("entry", "entry", "nodes", "file")
			}
			items = append(items, g.pick(key, key, key, `"`+key+`"`)+": "+g.value(kind, inner, depth))
		}
		return g.join(items, indent, "", "{%s}")
	}
	switch kind {
	case "file":
		return pairs(g.pick("defaults", "note"), "nodes", g.pick("note", "note", "note", "note", "nodes", "<<"))
	case "entry":
		keys := []string{"node_name", "kube_scheduler", "restarted", g.pick("<<", "note", "restarted")}
		g.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		return pairs(keys[g.Intn(2):]...)
	case "nodes":
		for range 1 + g.Intn(4) {
			items = append(items, g.value("entry", inner, depth))
		}
		return g.join(items, indent, "- ", "[%s]")
	case "node_name":
		return g.pick("cp-1", "cp-1", "'cp-1'", `"cp-1"`, "!!str cp-1", "cp-2", "007", "~")
	case "kube_scheduler":
		return g.pick("s1", "s2", "'s 3'", "1.10", "no", "null", "")
	case "restarted":
		return g.pick("true", "true", "yes", "On", "Y", "false", "NO", "off", "~", "")
	}
	return g.pick("text", "é 🚀", "'it''s'", `"a\tb"`, "http://host:80/x", "[1, {a: b}]", "done!", "12:30")
}

func (g *generator) join(items []string, indent, bullet, brackets string) string {
	if indent == "" {
		return fmt.Sprintf(brackets, strings.Join(items, g.pick(", ", ", ", " ,", ",\n\t", ", # more\n")))
	}
	return indent + bullet + strings.Join(items, g.pick("", "", " ", " # why", "\n")+indent+bullet)
}

// mutate makes one or two slips of the hand.
func (g *generator) mutate(file []byte) []byte {
	const slips = " \t\n\r-:,[]{}#&*!|>'\"%@?\\<~.a1"
	file = slices.Clone(file)
	for range 1 + g.Intn(2) {
		at := g.Intn(len(file) + 1)
		switch g.Intn(8) {
		case 0:
			file = file[:at]
		case 1, 2:
			file = slices.Delete(file, at, min(len(file), at+1+g.Intn(3)))
		default:
			file = slices.Insert(file, at, slips[g.Intn(len(slips))])
		}
	}
	return file
}
