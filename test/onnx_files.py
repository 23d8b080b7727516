"""Small ONNX models, as users might export them."""

import onnx
import onnx.parser

RED = "red = Gather <axis = 1> (image, zero)"  # of (1, 3, H, W): a map (1, H, W)


def save_onnx(
    path,
    body=f"{RED} gaze = Identity(red)",
    takes="float[1, 3, 36, 64] image",
    gives="float[1, ?, ?] gaze",
    **metadata,
):
    """`body` is in ONNX's text form, and may use the constants `zero`, `one` and `half`."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 17]>
        mine ({takes}) => ({gives}) <int64 zero = {{0}}, int64 one = {{1}}, float half = {{0.5}}>
        {{ {body} }}
    """)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path
