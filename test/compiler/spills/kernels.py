"""Small PTX kernels that really spill, or really keep an array in local memory."""

from pathlib import Path


def live_values(count):
    """Loads `count` values, and stores none of them until all are loaded."""
    loads = [f"ld.volatile.global.f32 %f{i}, [%rd0+{4 * i}];" for i in range(count)]
    stores = [f"st.volatile.global.f32 [%rd0+{4 * i}], %f{i};" for i in reversed(range(count))]
    header = [f".reg .f32 %f<{count}>;", ".reg .b64 %rd<1>;", "ld.param.u64 %rd0, [data];"]
    return "\n".join([*header, *loads, *stores, "ret;"])


def kernel(name, live=1):
    """Has 32 registers, so it spills from about 30 live values on."""
    bounds = ".maxntid 256\n.maxnreg 32"
    return f".visible .entry {name}(.param .u64 data)\n{bounds}\n{{\n{live_values(live)}\n}}\n"


def local_array(name, size):
    return f""".visible .entry {name}(.param .u64 data) {{
.local .align 4 .b8 array[{size}];
.reg .b64 %rd<5>;
ld.param.u64 %rd0, [data];
ld.global.v2.u64 {{%rd1, %rd2}}, [%rd0];
mov.u64 %rd3, array;
add.u64 %rd1, %rd1, %rd3;
add.u64 %rd2, %rd2, %rd3;
st.local.u32 [%rd1], %rd0;
ld.local.u32 %rd4, [%rd2];
st.global.u64 [%rd0], %rd4;
ret;
}}
"""


def write(path, *kernels, target="sm_80"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f".version 8.0\n.target {target}\n.address_size 64\n" + "".join(kernels))
