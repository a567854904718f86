// A plug-in that confines clang-tidy to the project's own declarations; lint.py builds it.
// Without it, the first check to ask for a node's parent reads and maps all of MLIR's headers,
// which takes several times as long as the checks do.

#include "clang/AST/ASTContext.h"
#include "clang/Frontend/FrontendAction.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {

struct NarrowScope : ASTConsumer {
  void HandleTranslationUnit(ASTContext &context) override {
    std::vector<Decl *> own;
    for (Decl *decl : context.getTranslationUnitDecl()->noload_decls())
      if (SourceLocation place = decl->getLocation();
          place.isValid() && !context.getSourceManager().isInSystemHeader(place))
        own.push_back(decl);
    context.setTraversalScope(own);
  }
};

struct NarrowScopeAction : PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &, StringRef) override {
    return std::make_unique<NarrowScope>();
  }
  bool ParseArgs(const CompilerInstance &, const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

FrontendPluginRegistry::Add<NarrowScopeAction> registration("narrow-scope", "");

} // namespace
