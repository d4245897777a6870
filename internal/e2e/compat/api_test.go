package compat

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// leftOut matches the binding's names that docs/migrating.md lists as not covered. Every other one must be here.
var leftOut = regexp.MustCompile(`ACL|Alter|Describe|Description|Scram|Elect|Mock|^(AdminClient\.)?List|^Config(Entry|Resource|Source)|ConfigEntries|` +
	`Resource(Type|Pattern|Any|Unknown|Topic|Group|Broker)|^(AdminClient\.)?Delete(d?Records|ConsumerGroups)|^Member|^Node$|^UUID$|` +
	`^ConsumerGroup(State|Type|Listing|Result|TopicPartitions)|CreatePartitions|PartitionsSpecification|IsolationLevel|OffsetSpec|` +
	`TopicCollection|TopicPartitionInfo|AuthorizedOperations|RequireStableOffsets|MatchConsumerGroup|WriteErrorCodes`)

func load(t *testing.T, path string) *types.Package {
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := goCommand("1", "list", "-export", "-f={{.Export}}", path)
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	}).Import(path)
	require.NoError(t, err)
	return pkg
}

// shape prints a type without the names of its parameters, or its unexported parts.
func shape(typ types.Type) string {
	var parts []string
	switch typ := types.Unalias(typ).(type) {
	case *types.Signature:
		for _, tuple := range []*types.Tuple{typ.Params(), typ.Results()} {
			for v := range tuple.Variables() {
				parts = append(parts, shape(v.Type()))
			}
			parts = append(parts, "|")
		}
		if typ.Variadic() {
			parts = append(parts, "variadic")
		}
	case *types.Struct:
		for field := range typ.Fields() {
			if field.Exported() {
				parts = append(parts, field.Name()+" "+shape(field.Type()))
			}
		}
		return "struct " + strings.Join(parts, ", ")
	case *types.Interface:
		return "interface"
	default:
		return types.TypeString(typ, (*types.Package).Name)
	}
	return strings.Join(parts, " ")
}

// surface maps each exported name and method to its shape, or its value.
func surface(pkg *types.Package) map[string]string {
	api := map[string]string{}
	for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			api[name] = shape(object.Type()) + " = " + object.Val().ExactString()
		case *types.TypeName:
			api[name] = shape(object.Type().Underlying())
			for receiver, typ := range []types.Type{types.NewPointer(object.Type()), object.Type()} {
				for method := range types.NewMethodSet(typ).Methods() {
					if method.Obj().Exported() {
						api[name+"."+method.Obj().Name()] = []string{"pointer: ", "value: "}[receiver] + shape(method.Type())
					}
				}
			}
		default:
			api[name] = shape(object.Type())
		}
	}
	return api
}

func TestSameNamesSignaturesAndConstants(t *testing.T) {
	theirs, ours := surface(load(t, bindingPath)), surface(load(t, semelPath))
	for name := range theirs {
		if owner, _, _ := strings.Cut(name, "."); !strings.HasPrefix(name, "Err") && (leftOut.MatchString(name) || leftOut.MatchString(owner)) {
			delete(theirs, name)
		}
	}
	assert.NotEqual(t, theirs["LibrdkafkaLinkInfo"], ours["LibrdkafkaLinkInfo"])
	for _, own := range []string{"LibrdkafkaLinkInfo", "LoadConfigMap", "ConfigMap.Format"} {
		theirs[own] = ours[own]
	}
	assert.Equal(t, theirs, ours)
	assert.Contains(t, ours, "Consumer.Poll")
}
