/* Linux makes a library's pages resident in runs of up to 2 MiB. This puts together the code that
   a process uses together, so that the rest is never read. It affects only the layout. */
SECTIONS {
  /* LLVM's command-line options, which are constructed when the library loads. */
  .text.startup : { *(.text.startup .text.startup.* .text._ZN4llvm2cl* .text._ZNK4llvm2cl*) }
  .text.x86 : { *libLLVMX86*.a:*(.text .text.*) }
  .text.arm : { *libLLVMAArch64*.a:*(.text .text.*) *libLLVMGlobalISel.a:*(.text .text.*) }
  .text.gpu : { *SPIRV*.a:*(.text .text.*) *libsartor_backend_gpu.a:*(.text .text.*) }
  .text.npu : { *Tosa*.a:*(.text .text.*) *libsartor_npu_*.a:*(.text .text.*) }
  /* Pass and dialect registries refer to these, but a compile runs little of them. */
  .text.unused : {
    *libLLVMVectorize.a:*(.text .text.*)
    *libLLVMipo.a:*(.text .text.*)
    *libLLVMInstrumentation.a:*(.text .text.*)
    *InstCombine.a:*(.text .text.*)
    *libLLVMCoroutines.a:*(.text .text.*)
    *libLLVMProfileData.a:*(.text .text.*)
    *libLLVMAsmParser.a:*(.text .text.*)
    *libLLVMBit*.a:*(.text .text.*)
    *libLLVMDebugInfo*.a:*(.text .text.*)
    *libLLVMFrontend*.a:*(.text .text.*)
    *libMLIRAffine*.a:*(.text .text.*)
    *libMLIRComplex*.a:*(.text .text.*)
    *libMLIRMemRef*.a:*(.text .text.*)
    *libMLIRPDL*.a:*(.text .text.*)
    *libMLIRTensor*.a:*(.text .text.*)
  }
} INSERT AFTER .text;
