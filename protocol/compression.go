package protocol

// A Header is a record's key-value annotation. A nil Value is null.
type Header struct {
	Key   string
	Value []byte
}
