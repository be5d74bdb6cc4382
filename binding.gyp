{
  # `npm run prebuilds` sets this when it builds for Windows on Linux.
  "variables": { "target_os%": "<(OS)" },
  "target_defaults": {
    "cflags_cc!": ["-fno-exceptions"],
    "cflags_cc": ["-std=c++17", "-fexceptions", "-fvisibility=hidden"],
    "msvs_settings": { "VCCLCompilerTool": { "ExceptionHandling": 1 } },
    "xcode_settings": { "GCC_ENABLE_CPP_EXCEPTIONS": "YES" },
    "defines!": ["_HAS_EXCEPTIONS=0"],
    "conditions": [
      # The driver's thread outlives a worker thread that loaded us, so our code must never be unmapped.
      ["target_os=='linux'", { "ldflags": ["-Wl,-z,nodelete"], "libraries": ["-ldl"] }],
      ["target_os=='win' and OS!='win'", { "ldflags!": ["-rdynamic"], "ldflags": ["-static"] }]
    ]
  },
  "targets": [
    {
      "target_name": "vramkit",
      "sources": [
        "native/driver.cc",
        "native/file_locks.cc",
        "native/nvml_probe.cc",
        "native/process_lists.cc",
        "native/session.cc",
        "native/shared_library.cc",
        "native/windows_processes.cc"
      ],
      "include_dirs": ["<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": [
        "NAPI_VERSION=8",
        "NAPI_CPP_EXCEPTIONS",
        "NODE_ADDON_API_CPP_EXCEPTIONS_ALL",
        "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"
      ],
      "conditions": [["target_os=='win' and OS!='win'", { "sources": ["scripts/prebuilds/host_imports.cc"] }]]
    },
    {
      # Not a .node file: node-gyp-build loads the first of those that it finds.
      "target_name": "vramkit_simulator",
      "win_delay_load_hook": "false",
      "sources": ["native/simulator/machine.cc", "native/simulator/nvml_functions.cc", "native/simulator/system.cc"],
      "defines": ["VRAMKIT_SIMULATOR"],
      "target_conditions": [["'<(target_os)'=='win'", { "product_extension": "dll" }, { "product_extension": "so" }]]
    }
  ]
}
