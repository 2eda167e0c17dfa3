# Settings: CC, CFLAGS, CPPFLAGS, LDFLAGS, LDLIBS, PREFIX, DESTDIR, and
#   BUILD=DIR       where everything is built
#   UCX_PREFIX=DIR  a UCX other than the system's
# No target installs a package; scripts/quickstart does that.

BUILD ?= build
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
COMPLETIONDIR ?= $(DATADIR)/bash-completion/completions
UNITDIR ?= $(if $(filter file,$(origin DATADIR)),$(PREFIX)/lib/systemd/system,$(DATADIR)/ucxtool)
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
TESTS ?= tests

PACKAGES := libcjson libssl libcrypto libgcrypt libxxhash libmnl
# Only its header is needed. The library is loaded where there is an RDMA adapter.
HEADER_PACKAGES := libibverbs
ifeq ($(UCX_PREFIX),)
PACKAGES += ucx
else
UCX_DIR := $(abspath $(UCX_PREFIX))
UCX_LIBDIR := $(patsubst %/,%,$(dir $(firstword $(wildcard \
	$(UCX_DIR)/lib/libucp.so $(UCX_DIR)/lib64/libucp.so $(UCX_DIR)/lib/*/libucp.so))))
UCX_CFLAGS := $(filter-out -isystem/usr/include,-isystem$(UCX_DIR)/include)
UCX_LIBS := -L$(UCX_LIBDIR) -Wl,-rpath,$(UCX_LIBDIR) -lucp -luct -lucs
endif

# The engine ucc is built if UCC is found beside that UCX, or by pkg-config.
ifeq ($(UCX_PREFIX),)
UCC := $(shell $(PKG_CONFIG) --exists ucc && echo ucc)
PACKAGES += $(UCC)
else
UCC := $(wildcard $(UCX_LIBDIR)/libucc.so)
UCX_LIBS += $(if $(UCC),-lucc)
endif
UCX_CFLAGS += $(if $(UCC),-DHAVE_UCC)

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wcast-qual -Wstrict-prototypes -Wmissing-prototypes
PACKAGE_CFLAGS := $(patsubst -I%,-isystem%,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) $(HEADER_PACKAGES) \
	2>/dev/null))
PACKAGE_LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null)
COMPILE_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. $(UCX_CFLAGS) $(PACKAGE_CFLAGS) $(WARNINGS) \
	$(CPPFLAGS) $(CFLAGS)
LIBS := $(UCX_LIBS) $(PACKAGE_LIBS) -lanl -ldl -lm -pthread $(LDLIBS)

COMMA := ,
objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)))
CORE := $(call objects,lib/*.c lib/*/*.c src/*/*.c)
COMMANDS := $(call objects,cmd/*.c)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(filter-out %/fake_mesh.c,$(wildcard tests/unit/*.c)))
GENERATORS := $(patsubst %.c,$(BUILD)/%,$(wildcard scripts/generators/*.c))
SIMULATOR := $(BUILD)/tests/simulated-ucxtool
GPU_COPY := $(BUILD)/tests/tools/gpu-copy
FUZZERS := $(addprefix $(BUILD)/tests/fuzz/,control file_list logs report values)
DOUBLES := $(BUILD)/tests/doubles
UNIT := ucxtool-listen@.service
VERSION := $(shell sed -n 's/.*UCXTOOL_VERSION "\(.*\)"/\1/p' src/base/version.h)
PAGES := $(wildcard man/*.[1-8])

.PHONY: all bundle bundle-checks test test-fabric test-programs fuzzers dist deb install uninstall clean compile-flags FORCE
.SECONDARY:

all: $(BUILD)/ucxtool

$(BUILD)/ucxtool: $(COMMANDS) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(UNIT_TESTS) $(GPU_COPY): %: %.o $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# These print the parts of the manual, the schema and the completion that come from the tables.
$(GENERATORS): %: %.o $(filter-out %/main.o %/startup.o,$(COMMANDS)) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# In these tests, fake_mesh.c takes the place of the function that measures links.
SUSPECTS_TESTS := $(filter $(BUILD)/tests/unit/suspects_%,$(UNIT_TESTS))
$(SUSPECTS_TESTS): $(BUILD)/tests/unit/fake_mesh.o
$(SUSPECTS_TESTS): private LIBS += -Wl,--wrap=fabric_probe

# tests/simulation/simulation.h says what this is, and how the functions are replaced.
REPLACED = __read_chk __recv_chk $(shell sed -n 's/^REPLACE(\(.*\));/\1/p' tests/simulation/*.c)
$(SIMULATOR): $(call objects,tests/simulation/*.c) $(filter-out %/startup.o,$(COMMANDS)) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) $(REPLACED:%=-Wl,--wrap=%) -o $@ $^ $(LIBS)

# scripts/check-fuzz gives the compiler and the flags that these need.
fuzzers: $(FUZZERS)
$(FUZZERS): %: %.o $(BUILD)/tests/fuzz/fuzz.o $(BUILD)/tests/fuzz/mutate.o $(CORE)
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/tests/fault.so: tests/tools/steady.c
$(BUILD)/tests/%.so: tests/tools/%.c $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -fno-sanitize=all -fPIC -shared -o $@ $(filter %.c,$^) -ldl

$(BUILD)/tests/ucxx-double $(BUILD)/tests/bare-blocks: $(BUILD)/tests/%: $(BUILD)/tests/tools/%.o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# UCX's packages install the source of this example. Without it, its tests are skipped.
UCX_EXAMPLE := $(firstword $(wildcard $(UCX_LIBDIR)/../share/ucx/examples/ucp_client_server.c \
	$(if $(UCX_PREFIX),,/usr/share/doc/libucx-dev/examples/ucp_client_server.c)))
$(BUILD)/tests/ucp_client_server: $(UCX_EXAMPLE) $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -w -fno-sanitize=all $(LDFLAGS) -o $@ $< $(LIBS)

# These start often, or by the thousand, so they link nothing that they can do without.
SMALL_TOOLS := $(addprefix $(BUILD)/tests/,simulated-node delay-link seeded-bytes)
$(SMALL_TOOLS): $(BUILD)/tests/%: tests/tools/%.c $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -fno-sanitize=all -o $@ $< $(shell $(PKG_CONFIG) --libs libcjson)

$(DOUBLES)/libcuda.so.1: tests/doubles/cuda.c tests/doubles/cuda_fabric.c tests/doubles/cuda_for_ucx.c
$(DOUBLES)/libamdhip64.so: tests/doubles/hip.c
$(DOUBLES)/libcuda.so.1 $(DOUBLES)/libamdhip64.so: tests/doubles/device.c $(BUILD)/settings \
		$(wildcard tests/doubles/*.h lib/mem/*_api.h)
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -fno-sanitize=all -fPIC -shared -Wl,-soname,$(@F) -o $@ $(filter %.c,$^)

$(DOUBLES)/libnccl.so.2: tests/doubles/nccl.c lib/coll/nccl_api.h $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -fno-sanitize=all -fPIC -shared -o $@ $< -ldl -lm

$(DOUBLES)/librccl.so.1: $(DOUBLES)/libnccl.so.2
	ln -sf $(<F) $@

$(DOUBLES)/libnvidia-ml.so.1: $(DOUBLES)/libcuda.so.1
	ln -sf $(<F) $@

$(BUILD)/%.o: %.c $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/lib/coll/reduce.o: COMPILE_FLAGS += -ftree-vectorize

# Otherwise the program would have its own copies of UCX's variables, and export them.
$(BUILD)/lib/ucx/library.o: COMPILE_FLAGS += -fPIC

# sudo drops UCX_PREFIX, and `sudo make install` would then install a new build on the system's UCX.
FORGOTTEN_UCX = $(if $(UCX_PREFIX),,$(if $(filter install,$(MAKECMDGOALS)),$(shell \
	sed -n 's/.*-rpath,\([^ ]*\) -lucp .*/\1/p' $(BUILD)/settings 2>/dev/null)))

# It changes, and so rebuilds everything, when the compiler, the flags or the UCX do.
$(BUILD)/settings: export SETTINGS := $(CC) $(COMPILE_FLAGS) $(LDFLAGS) $(LIBS)
$(BUILD)/settings: FORCE
	@[ -z '$(UCX_PREFIX)' ] || [ -n '$(UCX_LIBDIR)' ] || \
		{ echo 'UCX_PREFIX=$(UCX_PREFIX) has no lib/libucp.so' >&2; exit 1; }
	@$(PKG_CONFIG) --exists $(PACKAGES) $(HEADER_PACKAGES) || \
		{ echo 'pkg-config cannot find all of: $(PACKAGES) $(HEADER_PACKAGES).' \
		'Run scripts/quickstart.' >&2; exit 1; }
	@[ -z '$(FORGOTTEN_UCX)' ] || echo "$$SETTINGS" | cmp -s - $@ || \
		{ echo '$(BUILD) was built on the UCX in $(FORGOTTEN_UCX).' \
		'Give make install the same UCX_PREFIX=DIR, or run make first for the UCX of the system.' >&2; exit 1; }
	@mkdir -p $(@D)
	@echo "$$SETTINGS" | cmp -s - $@ || echo "$$SETTINGS" >$@

test-programs: all $(GENERATORS) $(UNIT_TESTS) $(SIMULATOR) $(GPU_COPY) $(BUILD)/tests/fault.so $(BUILD)/tests/slow-row.so \
	$(SMALL_TOOLS) $(BUILD)/tests/registrations.so $(BUILD)/tests/bystander.so $(BUILD)/tests/bare-blocks \
	$(BUILD)/tests/ucxx-double $(if $(UCX_EXAMPLE),$(BUILD)/tests/ucp_client_server) \
	$(DOUBLES)/libnvidia-ml.so.1 $(DOUBLES)/libamdhip64.so $(DOUBLES)/librccl.so.1

test: test-programs
	BUILD='$(abspath $(BUILD))' scripts/run-tests $(TESTS)

test-fabric: export TEST_TIER := fabric
test-fabric: test

# These look for their libraries in ../lib. The older kind of path holds for what those load too.
RELOCATABLE := -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib' \
	$(subst -rpath$(COMMA),-rpath-link$(COMMA),$(LIBS))

$(BUILD)/relocatable/ucxtool: $(COMMANDS)
$(BUILD)/relocatable/gpu-copy: $(GPU_COPY).o
$(BUILD)/relocatable/ucxtool $(BUILD)/relocatable/gpu-copy: $(CORE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(RELOCATABLE)

bundle: all $(BUILD)/relocatable/ucxtool
	scripts/bundle '$(BUILD)'

bundle-checks: all $(BUILD)/relocatable/ucxtool $(BUILD)/relocatable/gpu-copy $(BUILD)/tests/fault.so \
		$(BUILD)/tests/seeded-bytes
	scripts/bundle '$(BUILD)' checks

install: all
	install -D -m 755 $(BUILD)/ucxtool '$(DESTDIR)$(BINDIR)/ucxtool'
	install -D -m 644 man/report.schema.json '$(DESTDIR)$(DATADIR)/ucxtool/report.schema.json'
	install -D -m 644 scripts/share/ucxtool.bash '$(DESTDIR)$(COMPLETIONDIR)/ucxtool'
	sed 's|@BINDIR@|$(subst &,\&,$(BINDIR))|' scripts/share/$(UNIT) | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(UNITDIR)/$(UNIT)'
	for page in $(PAGES); do \
		copy='$(DESTDIR)$(MANDIR)'/man$${page##*.}/$${page##*/}; \
		install -D -m 644 $$page "$$copy" || exit; \
		[ ! -L $$page ] || ln -sf "$$(readlink $$page)" "$$copy" || exit; \
	done

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/ucxtool' '$(DESTDIR)$(DATADIR)/ucxtool/report.schema.json' \
		'$(DESTDIR)$(COMPLETIONDIR)/ucxtool' '$(DESTDIR)$(UNITDIR)/$(UNIT)'
	rmdir '$(DESTDIR)$(DATADIR)/ucxtool' 2>/dev/null || true
	for page in $(PAGES); do rm -f '$(DESTDIR)$(MANDIR)'/man$${page##*.}/$${page##*/}; done

dist:
	@mkdir -p $(BUILD)
	tar czf $(BUILD)/ucxtool-$(VERSION).tar.gz --sort=name --owner=0 --group=0 --numeric-owner \
		--mode=go=u,go-w --exclude=__pycache__ --transform='s|^|ucxtool-$(VERSION)/|S' \
		Makefile README.md .ci .clang-format .clang-tidy .gitignore cmd lib man scripts src tests
	@echo $(BUILD)/ucxtool-$(VERSION).tar.gz

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/deb
	scripts/make-deb $(BUILD)/deb $(VERSION) $(BUILD)

clean:
	rm -rf '$(BUILD)'

compile-flags:
	@echo $(COMPILE_FLAGS)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
