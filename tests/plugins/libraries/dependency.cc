// An ordinary shared library, which a plugin needs.
extern "C" int dependency_answer() { return VERSION; }
