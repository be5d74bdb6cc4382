{
  # `npm run prebuilds` sets this when it builds for Windows on Linux.
  "variables": { "target_os%": "<(OS)" },
  "target_defaults": {
    "cflags_cc": ["-std=c++17", "-fvisibility=hidden"],
    "target_conditions": [
      ["_target_name!='vramkit_limit'", { "cflags_cc!": ["-fno-exceptions"], "cflags_cc": ["-fexceptions"] }]
    ],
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
        "native/counts.cc",
        "native/cuda_trial.cc",
        "native/display_adapters.cc",
        "native/driver.cc",
        "native/file_locks.cc",
        "native/nvml_probe.cc",
        "native/orphans.cc",
        "native/process_lists.cc",
        "native/session.cc",
        "native/shared_library.cc",
        "native/usage_counters.cc",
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
      "sources": [
        "native/simulator/allocate.cc",
        "native/simulator/machine.cc",
        "native/simulator/nvml_functions.cc",
        "native/simulator/selection.cc",
        "native/simulator/system.cc"
      ],
      "conditions": [
        ["target_os=='linux'", {
          "sources": ["native/limit/card_limit.cc", "native/limit/holder.cc", "native/limit/share.cc"]
        }]
      ],
      "defines": ["VRAMKIT_SIMULATOR"],
      "target_conditions": [["'<(target_os)'=='win'", { "product_extension": "dll" }, { "product_extension": "so" }]]
    }
  ],
  "conditions": [
    ["target_os=='linux'", {
      "targets": [
        {
          # Preloaded into every process of a job, so it uses nothing of the C++ runtime.
          "target_name": "vramkit_limit",
          "target_conditions": [["1==1", { "product_extension": "so" }]],  # later than node-gyp's "node"
          "sources": [
            "native/limit/card_limit.cc",
            "native/limit/holder.cc",
            "native/limit/share.cc",
            "native/limit/preload/driver_calls.cc",
            "native/limit/preload/holdings.cc",
            "native/limit/preload/ioctl.cc",
            "native/limit/preload/objects.cc",
            "native/limit/preload/sanitizer.cc"
          ],
          # These two make glibc's headers call symbols that musl lacks, and a musl program could then not start.
          "defines!": ["_FILE_OFFSET_BITS=64"],
          "cflags_cc": ["-U_FORTIFY_SOURCE", "-fno-exceptions", "-fvisibility-inlines-hidden"],
          "ldflags": ["-Wl,--as-needed"]
        }
      ]
    }]
  ]
}
