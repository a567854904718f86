"""Writes what the importer is built from, out of the installed onnx package: its onnx.proto, and
Standard.inc, which has a row for each version of each operator of the default domain."""

import shutil
import sys
from pathlib import Path

import onnx


def serialize_function(schema: onnx.defs.OpSchema) -> bytes:
    """The operator as a function that carries its defaults. Empty if it has no fixed body."""
    versions = schema.function_opset_versions  # type: ignore[attr-defined]
    if not versions:
        return b""
    body = schema.get_function_with_opset_version(min(versions))  # type: ignore[attr-defined]
    function = onnx.FunctionProto.FromString(body)
    function.ClearField("doc_string")
    for _, attribute in sorted(schema.attributes.items()):
        if attribute.default_value.name:
            function.attribute_proto.append(attribute.default_value)
    return bytes(function.SerializeToString())


def main() -> None:
    folder = Path(sys.argv[1])
    shutil.copyfile(Path(onnx.__file__).parent / "onnx.proto", folder / "onnx.proto")
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if not s.domain]
    with (folder / "Standard.inc").open("w") as rows:
        for schema in sorted(schemas, key=lambda s: (s.name, s.since_version)):
            function = "".join(f"\\{byte:03o}" for byte in serialize_function(schema))
            print(f'{{"{schema.name}", {schema.since_version}, "{function}"sv}},', file=rows)


if __name__ == "__main__":
    main()
