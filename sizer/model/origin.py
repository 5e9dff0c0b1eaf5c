"""Tell the project's own source files from those of libraries."""

import re
from functools import cache

from sizer.model.source import SourceFile

# Where package managers, toolchains and SDKs keep their sources.
_FOREIGN_FOLDER = re.compile(
    r"/(?:registry/src|git/checkouts|rustc|rustlib|rust/deps|vendor|(?i:third_party)|_deps"
    r"|usr/(?:include|lib|share)|[\w-]+-(?:eabi|elf)/(?:include|sys-include)|lib/(?:gcc|clang)"
    r"|(?:newlib|picolibc)(?:-[\d.]+|-nano)?|libgcc|libgloss|libstdc\+\+-v3|compiler-rt"
    r"|esp-idf[^/]*/components|IDF|COMPONENT_(?!MAIN_)\w+_DIR|managed_components"
    r"|\.platformio|\.pio/libdeps|\.arduino15|Arduino15|pico-sdk/(?:src|lib)|CMSIS|\w+_HAL_Driver"
    r"|zephyr/(?:arch|drivers|include|kernel|lib|soc|subsys)|modules/hal"
    r"|Middlewares|Drivers/BSP|build/[\w-]+-[0-9a-f]{16}/out)/"
    # Rust's standard library, and a crate from the registry, after --remap-path-prefix
    r"|^/+(?:library|[\w-]+-\d+\.\d+\.\d+[^/]*)/.*\.rs$"
)


@cache
def is_users(file: SourceFile) -> bool:
    """Whether a source file is the project's own, as far as its path tells."""
    return bool(file.path) and not _FOREIGN_FOLDER.search(f"/{file.whole}")
