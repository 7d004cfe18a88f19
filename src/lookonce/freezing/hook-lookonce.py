"""What PyInstaller cannot see from the imports. It reads the names below."""

from importlib.util import find_spec

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, copy_metadata

from lookonce.engines.registry import ENGINES

hiddenimports = [engine.module for engine in ENGINES.values() if find_spec(engine.package)]
datas = collect_data_files("lookonce") + copy_metadata("lookonce")
if find_spec("openvino"):  # it loads its plug-in for the CPU, and its readers of files, by their names
    patterns = ["*intel_cpu_plugin.*", "*_ir_frontend.*", "*_onnx_frontend.*", "*tbbbind*", "*tbbmalloc.*"]
    binaries = collect_dynamic_libs("openvino", search_patterns=patterns)
