package sqltype

// Settings are the client's settings that change how values are read, computed
// or printed. They travel with a query to every peer and upstream, spelled as
// SHOW prints them.
type Settings struct {
	TimeZone         string
	DateStyle        string
	IntervalStyle    string
	ExtraFloatDigits string
	ByteaOutput      string
	// The locales of money and to_char. What reads them never runs upstream.
	LCMonetary, LCNumeric, LCTime string
}

// DefaultSettings are PostgreSQL's defaults, in UTC.
var DefaultSettings = Settings{
	TimeZone: "UTC", DateStyle: "ISO, MDY", IntervalStyle: "postgres", ExtraFloatDigits: "1", ByteaOutput: "hex",
}
